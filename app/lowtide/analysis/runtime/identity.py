"""Which runtime a workload runs on."""

import re

from lowtide.analysis.runtime.settings import newest_settings
from lowtide.types import History, Runtime, image_name

_SETTINGS = {
    Runtime.JVM: r"-X(X:|m[xsn]|ss)",
    Runtime.GO: r"\bGO(MEMLIMIT|GC)=",
    Runtime.NODE: r"--max[-_](old|semi|heap)",
    Runtime.DOTNET: r"\b(DOTNET|COMPlus)_",
    Runtime.PYTHON: r"\bPYTHONMALLOC=",
}
# The last part of an image's name. Only whole names: node-exporter and kafka-exporter are Go.
_IMAGES = {
    Runtime.JVM: (
        r"(open)?j(dk|re)(-?\d+)?|java\d*|eclipse-temurin|amazoncorretto|tomcat|jetty|wildfly"
        r"|(cp-)?(kafka|zookeeper)|(elastic|open)search|logstash|cassandra|solr|keycloak|jenkins"
        r"|sonarqube|nexus3|neo4j|trino|flink|spark|pulsar|nifi"
    ),
    Runtime.NODE: r"nodejs\d*",
    Runtime.DOTNET: r"aspnet",
    Runtime.PYTHON: r"python\d*",
    Runtime.RUBY: r"ruby",
}


def runtime_of(history: History) -> Runtime | None:
    """Identify the runtime by its metrics, or else by the newest release's settings or image."""
    if history.profile.runtime:
        return history.profile.runtime
    text = " ".join(f"{name}={value}" for name, value in newest_settings(history).items())
    by_settings = (runtime for runtime, pattern in _SETTINGS.items() if re.search(pattern, text))
    newest = history.newest_release
    return next(by_settings, None) or runtime_of_image((newest and newest.image) or "")


def runtime_of_image(image: str) -> Runtime | None:
    name = image_name(image)
    return next((one for one, pattern in _IMAGES.items() if re.fullmatch(pattern, name)), None)
