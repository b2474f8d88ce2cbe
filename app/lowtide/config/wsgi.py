import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

os.environ["DJANGO_SETTINGS_MODULE"] = "lowtide.config.settings"
gc.disable()  # Nothing that is imported is garbage.
application = get_wsgi_application()
get_resolver().check()  # Imports every page before the fork, so that workers share the memory.
gc.freeze()  # Otherwise garbage collection would copy those pages in each worker.
gc.set_threshold(50_000)  # A page reads rows by the ten thousand, and frees them without help.
gc.enable()
