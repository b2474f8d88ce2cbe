apiVersion: v2
name: lowtide
description: Finds container memory trouble, says whether a fix worked, and reports what to reclaim.
version: 0.2.0
appVersion: 0.2.0
