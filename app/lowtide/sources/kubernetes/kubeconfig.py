"""Reads a kubeconfig. Nothing here opens a file that it names, or runs its plugin."""

from itertools import pairwise
from typing import Annotated, Any

import yaml
from pydantic import Base64Str, BaseModel, ConfigDict, Field, ValidationError

from lowtide.sources.base import SourceError
from lowtide.sources.kubernetes.objects import Items, Variable
from lowtide.units import MIB

MAX_CHARACTERS = MIB  # Room for about 150 clusters with their certificates.
MAX_DEPTH = 20  # kubectl writes 7 levels at most, and deep nesting is slow to parse.
FLATTEN = "Use the output of `kubectl config view --minify --flatten`."


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        coerce_numbers_to_str=True,
    )


class Cluster(Section):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: Base64Str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = Field(
        default="", pattern=r"^([A-Za-z0-9_:-]{1,63}(\.[A-Za-z0-9_-]{1,63})*)?$"
    )
    proxy_url: str = ""


class Plugin(Section):
    api_version: str = Field(alias="apiVersion")
    command: str
    args: Items[str] = []
    env: Items[Variable] = []

    def value_of(self, *names: str) -> str:
        """The value of the first of these flags or variables that the plugin is given."""
        words = [
            word for argument in self.args for word in argument.split("=", argument[:1] == "-")
        ]
        given = {one.name: one.value for one in self.env} | dict(pairwise(words))
        return next((given[name] for name in names if name in given), "")


class User(Section):
    token: str = Field("", repr=False)
    token_file: str = Field("", alias="tokenFile")
    client_certificate: str = ""
    client_certificate_data: Base64Str = ""
    client_key: str = ""
    client_key_data: Annotated[Base64Str, Field(repr=False)] = ""
    exec: Plugin | None = None
    auth_provider: Any = None


class Context(Section):
    cluster: str
    user: str = ""


class Entry(Section):
    """Only the entries in use are checked further, as kubectl does."""

    name: str
    cluster: Any = None
    user: Any = None
    context: Any = None


class Kubeconfig(Section):
    current_context: str | None = None
    clusters: Items[Entry]
    contexts: Items[Entry]
    users: Items[Entry] = []


def read_kubeconfig(text: str, context_name: str) -> tuple[Cluster, User]:
    """Errors name a line or a field, and never quote what is there."""
    try:
        config = Kubeconfig.model_validate(_load(text))
        name = context_name or config.current_context
        if not name and len(config.contexts) == 1:
            name = config.contexts[0].name
        context = Context.model_validate(_named(config.contexts, "context", name).context)
        cluster = _named(config.clusters, "cluster", context.cluster).cluster
        user = _named(config.users, "user", context.user).user if context.user else None
        return Cluster.model_validate(cluster), User.model_validate(user or {})
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise _unusable(f"has no valid `{field}`" if field else "lacks its sections") from None


def _load(text: str) -> object:
    if len(text) > MAX_CHARACTERS:
        raise _unusable("is larger than 1 MiB")
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise _unusable("uses YAML aliases or is nested too deeply")
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # Bad tags too.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise _unusable(f"is not valid YAML{place}") from None


def _named(entries: list[Entry], noun: str, name: str | None) -> Entry:
    for entry in entries:
        if entry.name == name:
            return entry
    problem = f"has no {noun} named {name!r}" if name else f"has no current {noun}"
    choices = ", ".join(entry.name for entry in entries[:20]) or "none"
    raise SourceError(f"The kubeconfig {problem}. Its {noun}s are: {choices}.", retry=False)


def _unusable(problem: str) -> SourceError:
    return SourceError(f"The kubeconfig {problem}. {FLATTEN}", retry=False)
