"""What a person gives to add a Container Apps source."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from lowtide.sources import base
from lowtide.sources.azure.clouds import CLOUDS
from lowtide.sources.base import Advanced, Multiline, SourceOptions

GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_GROUP = re.compile(r"[\w.()-]{0,89}[\w()-]")
_ORIGIN = re.compile(r"https://(\{region\}\.)?[\w.:\[\]-]+")
_CloudUrl = Annotated[str, Advanced, Field(validate_default=True)]


def split_list(text: str) -> list[str]:
    """In lower case, as Azure's names and ids are compared."""
    return base.split_list(text.lower())


class AzureOptions(SourceOptions):
    cloud: Literal["public", "us_government", "china"] = Field(
        "public", title="Cloud", description="The Azure cloud that the apps run in."
    )
    tenant_id: str = Field(
        "", title="Tenant ID", description="The service principal's Microsoft Entra directory."
    )
    client_id: str = Field(
        "", title="Client ID", description="The service principal's application ID."
    )
    client_secret: SecretStr = Field(
        SecretStr(""), title="Client secret", description="The secret's value, not its ID."
    )
    subscriptions: str = Field(
        "",
        title="Subscriptions",
        description="IDs, separated by commas. Empty means all that the identity can read.",
    )
    resource_groups: str = Field(
        "", title="Resource groups", description="Names, separated by commas. Empty means all."
    )
    workspaces: str = Field(
        "",
        title="Log Analytics workspaces",
        description="IDs, separated by commas. For logs sent through diagnostic settings.",
    )
    team_tags: Annotated[str, Advanced] = Field(
        "team, owner", title="Team tags", description="The first that an app has is its team."
    )
    environment_tags: Annotated[str, Advanced] = Field(
        "environment, env",
        title="Environment tags",
        description="The first that an app has is its environment.",
    )
    namespace: Annotated[str, Advanced] = Field(
        "",
        title="Namespace",
        description="A namespace to show these apps under.",
    )
    authority_url: _CloudUrl = Field(
        "", title="Authority URL", description="Microsoft Entra's address, if not the cloud's own."
    )
    management_url: _CloudUrl = Field(
        "", title="Management URL", description="The same for Azure Resource Manager."
    )
    metrics_url: _CloudUrl = Field(
        "",
        title="Metrics URL",
        description="The same for the batch metrics API; {region} stands for an app's region.",
    )
    logs_url: _CloudUrl = Field("", title="Logs URL", description="The same for Log Analytics.")
    ca_certificate: Annotated[str, Advanced, Multiline] = Field(
        "",
        title="CA certificate",
        description="PEM text to trust in place of the public authorities.",
    )

    @field_validator("subscriptions", "workspaces")
    @classmethod
    def _are_guids(cls, text: str) -> str:
        if not all(map(GUID.fullmatch, split_list(text))):
            raise ValueError("Give IDs such as 00000000-0000-0000-0000-000000000000, not names.")
        return text

    @field_validator("resource_groups")
    @classmethod
    def _are_group_names(cls, text: str) -> str:
        if not all(map(_GROUP.fullmatch, split_list(text))):
            raise ValueError("Give the names of resource groups, not their IDs or patterns.")
        return text

    @field_validator("authority_url", "management_url", "metrics_url", "logs_url")
    @classmethod
    def _is_origin(cls, url: str, info: ValidationInfo) -> str:
        url = url or getattr(CLOUDS[info.data.get("cloud", "public")], str(info.field_name))
        if not _ORIGIN.fullmatch(url := url.rstrip("/")):
            raise ValueError("Give an address such as https://host, with no path.")
        return url

    @model_validator(mode="after")
    def _principal_is_whole(self) -> Self:
        parts = (self.tenant_id, self.client_id, self.client_secret.get_secret_value())
        if any(parts) and not all(parts):
            raise ValueError("A service principal needs a tenant ID, client ID and client secret.")
        return self
