"""Running `lowtide config` in the test's own process."""

import textwrap
from pathlib import Path

from click.testing import CliRunner

from lowtide.cli.main import main


def config(*arguments, code=0, **options):
    result = CliRunner().invoke(main, ["config", *arguments], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.output


def apply(text, *flags, code=0, org="acme"):
    """In the current folder."""
    content = textwrap.dedent(text).lstrip("\n").encode() if isinstance(text, str) else text
    Path("lowtide.yaml").write_bytes(content)
    return config("apply", "lowtide.yaml", "--org", org, *flags, code=code)


def export(org="acme"):
    return config("export", "--org", org)
