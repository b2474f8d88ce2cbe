import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_with_secrets(organization, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lowtide.config.startup.start_django", lambda: None)
    monkeypatch.setenv("PROMETHEUS_TOKEN", "hidden-token")
    monkeypatch.setenv("SLACK_URL", "https://hooks.example.com/hidden-path")
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/pagerduty").write_text("hidden" + "0" * 26 + "\n")
