import pytest

from lowtide.sources.container_spec import comparable, describe_release, digest


def release(*command, **environment):
    return describe_release("r1", 100, image="api:1", command=command, environment=environment)


def test_only_the_variables_that_tune_memory_are_kept():
    tuning = {
        "LD_PRELOAD": "/usr/lib/libjemalloc.so.2",
        "MALLOC_CONF": "background_thread:true",
        "GLIBC_TUNABLES": "glibc.malloc.arena_max=2",
        "PYTHONMALLOC": "malloc",
        "GOMEMLIMIT": "900MiB",
        "GOGC": "50",
        "DOTNET_GCHeapHardLimit": "0x20000000",
        "COMPlus_GCHeapHardLimitPercent": "4B",
        "DOTNET_gcServer": "0",
        "DOTNET_GCConserveMemory": "5",
    }
    assert release(**tuning, DATABASE_URL="postgres://u:hunter2@db").settings == tuning


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("NODE_OPTIONS", "-r ./hunter2.js --max-old-space-size=512", "--max-old-space-size=512"),
        ("NODE_OPTIONS", "--max_old_space_size 512", "--max_old_space_size=512"),
        ("JAVA_OPTS", "-Xms1g -Ddb.password=hunter2\n-Xmx2g", "-Xms1g -Xmx2g"),
        ("JAVA_TOOL_OPTIONS", "'-XX:MaxRAMPercentage=75.0'", "-XX:MaxRAMPercentage=75.0"),
        ("JDK_JAVA_OPTIONS", "-XX:OnOutOfMemoryError=hunter2 -XX:+UseZGC", "-XX:+UseZGC"),
        ("_JAVA_OPTIONS", "-Dk=v -XX:+ExitOnOutOfMemoryError", "-XX:+ExitOnOutOfMemoryError"),
        ("ES_JAVA_OPTS", "-Xmx$(HEAP)m -Xmxhunter2", "-Xmx$(HEAP)m"),
        ("JAVA_OPTS", "-Ddb.password=hunter2", None),
        ("JAVA_OPTS", None, None),
    ],
)
def test_of_a_variable_that_can_carry_anything_only_heap_flags_are_kept(name, value, kept):
    assert release(**{name: value}).settings == ({name: kept} if kept else {})


def test_a_setting_from_a_secret_is_named_but_not_read():
    assert release(MALLOC_CONF=None).settings == {"MALLOC_CONF": "(not read)"}


def test_settings_in_a_script_count_and_its_secrets_do_not():
    found = release("sh", "-c", "KEY=hunter2 MALLOC_ARENA_MAX=2 exec java -Xmx1g --key hunter2")
    assert found.settings == {"MALLOC_ARENA_MAX": "2", "command line": "-Xmx1g"}
    assert "hunter2" not in repr(found)


def test_a_new_heap_size_is_not_also_a_new_command():
    before = release("java", "-Xmx1g", "-jar", "a.jar")
    assert release("java", "-Xmx2g", "-jar", "a.jar").command_digest == before.command_digest
    assert release("java", "-Xmx1g", "-jar", "b.jar").command_digest != before.command_digest


@pytest.mark.parametrize(
    ("command", "environment", "workers"),
    [
        ("uvicorn app --workers 4", {"WEB_CONCURRENCY": "9"}, 4),
        ("/venv/bin/gunicorn -w3 app", {}, 3),
        ("celery -A shop worker -c 8", {}, 8),
        ("celery worker --concurrency=6", {}, 6),
        ("", {"GUNICORN_CMD_ARGS": "--bind :80 -w 5"}, 5),
        ("", {"WEB_CONCURRENCY": "2"}, 2),
        ("server -p 8080 -w 30", {}, None),
        ("gunicorn --workers $(N)", {"WEB_CONCURRENCY": None, "WORKERS": "auto"}, None),
    ],
)
def test_the_worker_count_comes_from_the_usual_flags_and_variables(command, environment, workers):
    assert release(*command.split(), **environment).workers == workers


def test_keeping_more_settings_changes_nothing_that_identified_a_release():
    exits = "-XX:+ExitOnOutOfMemoryError"
    found = release("sh", "-c", f"GOGC=50 java {exits} -Xmx1g", JAVA_OPTS=exits)
    assert found.settings == {"GOGC": "50", "JAVA_OPTS": exits, "command line": f"{exits} -Xmx1g"}
    assert found.command_digest == digest(f"sh -c GOGC=50 java {exits}")
    assert comparable(found).settings == {"command line": "-Xmx1g"}
