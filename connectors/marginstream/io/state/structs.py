"""The base class of the saved format's structs, and their conversion to and from runtime classes."""

import msgspec


class SavedStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A JSON object of the saved format. Its field names are the keys, and no field has a default.

    Changing a key needs a new format version and a migration. To rename only the attribute, keep the key
    with ``msgspec.field(name=...)``.
    """


def convert_fields[Target](source: object, target_type: type[Target]) -> Target:
    """Copy a dataclass to its saved struct or back, matching fields by name at every depth."""
    return msgspec.convert(source, target_type, from_attributes=True, strict=False)
