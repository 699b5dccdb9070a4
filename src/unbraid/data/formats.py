"""The kinds of data. A format is the preprocessing that training fixes and a run keeps."""

from typing import Annotated, Any, Literal

from pydantic import Field

from unbraid.data.backbone import FeatureFormat
from unbraid.data.pictures import PictureFormat
from unbraid.data.records import Records
from unbraid.data.table_format import TableFormat
from unbraid.data.text_format import TextFormat
from unbraid.data.texts import Texts

Kind = Literal["pictures", "features", "table", "text"]
Format = Annotated[
    PictureFormat | FeatureFormat | TableFormat | TextFormat, Field(discriminator="kind")
]


def kind_of(samples: Any, backbone: bool = False) -> Kind:
    if isinstance(samples, Texts):
        return "text"
    if isinstance(samples, Records) or len(getattr(samples, "shape", ())) == 2:
        return "table"
    return "features" if backbone else "pictures"
