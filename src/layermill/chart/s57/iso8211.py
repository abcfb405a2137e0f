"""ISO 8211 records, with the fields that the ENC product specification prescribes for a base cell."""

from collections.abc import Sequence

#: A field's tag and its content, with its terminator.
Field = tuple[str, bytes]

END_OF_UNIT = b"\x1f"
END_OF_FIELD = b"\x1e"

_LEADER_BYTES = 24
_LONGEST_STATED = 99_999  # a longer record states its length as zero

# For each field: its parent, its controls, its name, the labels of its subfields and their formats.
_FIELDS = {
    "0001": ("", "0500", "ISO/IEC 8211 Record Identifier", "", "b12"),
    "DSID": (
        "0001",
        "1600",
        "Data set identification field",
        "RCNM!RCID!EXPP!INTU!DSNM!EDTN!UPDN!UADT!ISDT!STED!PRSP!PSDN!PRED!PROF!AGEN!COMT",
        "b11,b14,2b11,3A,2A(8),R(4),b11,2A,b11,b12,A",
    ),
    "DSSI": (
        "DSID",
        "1600",
        "Data set structure information field",
        "DSTR!AALL!NALL!NOMR!NOCR!NOGR!NOLR!NOIN!NOCN!NOED!NOFA",
        "3b11,8b14",
    ),
    "DSPM": (
        "0001",
        "1600",
        "Data set parameter field",
        "RCNM!RCID!HDAT!VDAT!SDAT!CSCL!DUNI!HUNI!PUNI!COUN!COMF!SOMF!COMT",
        "b11,b14,3b11,b14,4b11,2b14,A",
    ),
    "VRID": ("0001", "1600", "Vector record identifier field", "RCNM!RCID!RVER!RUIN", "b11,b14,b12,b11"),
    "ATTV": ("VRID", "2600", "Vector record attribute field", "*ATTL!ATVL", "b12,A"),
    "VRPT": ("VRID", "2600", "Vector record pointer field", "*NAME!ORNT!USAG!TOPI!MASK", "B(40),4b11"),
    "SG2D": ("VRID", "2500", "2-D coordinate field", "*YCOO!XCOO", "2b24"),
    "SG3D": ("VRID", "2500", "3-D coordinate (sounding array) field", "*YCOO!XCOO!VE3D", "3b24"),
    "FRID": (
        "0001",
        "1600",
        "Feature record identifier field",
        "RCNM!RCID!PRIM!GRUP!OBJL!RVER!RUIN",
        "b11,b14,2b11,2b12,b11",
    ),
    "FOID": ("FRID", "1600", "Feature object identifier field", "AGEN!FIDN!FIDS", "b12,b14,b12"),
    "ATTF": ("FRID", "2600", "Feature record attribute field", "*ATTL!ATVL", "b12,A"),
    "NATF": ("FRID", "2600", "Feature record national attribute field", "*ATTL!ATVL", "b12,A"),
    "FFPT": (
        "FRID",
        "2600",
        "Feature record to feature object pointer field",
        "*LNAM!RIND!COMT",
        "B(64),b11,A",
    ),
    "FSPT": (
        "FRID",
        "2600",
        "Feature record to spatial record pointer field",
        "*NAME!ORNT!USAG!MASK",
        "B(40),3b11",
    ),
}


def descriptive_record(*, national_is_unicode: bool) -> bytes:
    """Return the first record of a cell, which describes the fields of all others."""
    alphabets = {"ATTF": "-A ", "NATF": "%/A" if national_is_unicode else "-A "}
    tree = "".join(parent + tag for tag, (parent, *_) in _FIELDS.items() if parent)
    texts = {"0000": f"0000;&   \x1f{tree}"}
    for tag, (_, controls, name, labels, formats) in _FIELDS.items():
        texts[tag] = f"{controls};&{alphabets.get(tag, '   ')}{name}\x1f{labels}\x1f({formats})"
    return _record([(tag, text.encode() + END_OF_FIELD) for tag, text in texts.items()], "3LE1 09", " ! ")


def data_record(number: int, fields: Sequence[Field]) -> bytes:
    """Return the record with this running number."""
    identifier = (number % 2**16).to_bytes(2, "little") + END_OF_FIELD
    return _record([("0001", identifier), *fields], " D     ", "   ")


def _record(fields: Sequence[Field], kind: str, alphabet: str) -> bytes:
    """Put a leader and a directory of tags, lengths and positions before the fields."""
    area = b"".join(content for _, content in fields)
    digits = len(str(len(area)))
    directory = ""
    position = 0
    for tag, content in fields:
        directory += f"{tag}{len(content):0{digits}d}{position:0{digits}d}"
        position += len(content)
    start = _LEADER_BYTES + len(directory) + len(END_OF_FIELD)
    length = start + len(area)
    leader = f"{length if length <= _LONGEST_STATED else 0:05d}{kind}{start:05d}{alphabet}{digits}{digits}04"
    return (leader + directory).encode() + END_OF_FIELD + area
