"""Parsing a piece with lxml and flattening its tree, which is where a load spends most of its time in Python."""

import re
from itertools import chain, compress
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
from lxml import etree

from seqmill.biosample.splitter import PROLOG, Piece, Source, has_markup
from seqmill.errors import InputError

_PROSE = frozenset({"Attribute", "Paragraph", "Title", "Cell", "Caption"})  # may hold inline markup
_TAG, _TEXT = attrgetter("tag"), attrgetter("text")


class Level(NamedTuple):
    """The elements at one depth, in document order. `keys` and `values` are their XML attributes, end to end."""

    tags: pa.Array
    texts: pa.Array
    keys: pa.Array
    values: pa.Array
    child_counts: pa.Array
    key_counts: pa.Array


def flatten(source: Source, piece: Piece) -> list[Level]:
    """The piece's records, then their children, and so on."""
    # Dropping the indentation halves the tree, but libxml2 also drops blanks beside CDATA, a CR or inline markup.
    keep_blanks = b"\r" in piece.xml or has_markup(piece.xml, b"!")
    root = _parse(source, piece, keep_blanks)
    _check_records(source, piece, root)
    levels, inline = _levels(root)
    return _levels(_parse(source, piece, True))[0] if inline and not keep_blanks else levels


def _parse(source: Source, piece: Piece, keep_blanks: bool) -> Any:
    try:
        parser = etree.XMLParser(
            encoding=source.encoding,
            remove_blank_text=not keep_blanks,
            remove_comments=True,
            remove_pis=True,
            resolve_entities=False,
            collect_ids=False,
        )
        return etree.fromstring(piece.xml, parser)
    except LookupError:
        raise InputError(source.path, f"its encoding, {source.encoding}, is unknown") from None
    except etree.XMLSyntaxError as error:
        tag = source.set_tag.encode()
        seam = re.compile(rb"</%b\s*>%b<%b\s*>" % (tag, PROLOG, tag), re.S)  # replies appended to one file
        mended, seams = seam.subn(lambda found: b"\n" * found[0].count(b"\n"), piece.xml)
        if seams:
            return _parse(source, piece._replace(xml=mended), keep_blanks)
        raise _syntax_error(source, piece, error) from None


def _syntax_error(source: Source, piece: Piece, error: Any) -> InputError:
    cause = re.sub(r",? line \d+(, column \d+)?", "", error.msg).strip()
    if not piece.xml.rstrip().endswith(f"</{source.set_tag}>".encode()) and "Extra content" not in cause:
        cause = f"the XML is cut off ({cause})"
    elif "Entity" in cause:
        cause += "; entities from a DOCTYPE are never expanded"
    line, column = error.position
    *before, last = piece.xml.split(b"\n", line)[:line]
    accessions = re.findall(rb'accession="(\w+)"', b"".join(before) + last[:column])
    near = f", in or after {accessions[-1].decode()}" if accessions else ""  # a web export is all one line
    return InputError(source.path, cause, f"line {piece.line + line - 1}{near}")


def _check_records(source: Source, piece: Piece, root: Any) -> None:
    for element in root:
        if element.tag != source.record_tag:
            if element.tag.lower() == "error":
                cause = f"holds the server's error: {' '.join(''.join(element.itertext()).split())}"
            elif "ebi.ac.uk" in element.tag:
                cause = "is in EBI's own format; fetch these samples from NCBI, which has them too"
            else:
                cause = f"has <{element.tag}> where <{source.record_tag}> should be"
            raise InputError(source.path, cause, f"line {piece.line + element.sourceline - 1}")


def _levels(root: Any) -> tuple[list[Level], bool]:
    """The tree by depth, and whether it has inline markup. The loops over all elements run in C."""
    levels, elements, inline = [], list(root), False
    while elements:
        counts, tags, texts = list(map(len, elements)), list(map(_TAG, elements)), list(map(_TEXT, elements))
        if not _PROSE.isdisjoint(compress(tags, counts)):
            inline = True
            for at in compress(range(len(tags)), counts):
                if tags[at] in _PROSE:
                    texts[at] = "".join(elements[at].itertext()) or None
        keys: list[Any] = list(map(etree._Element.keys, elements))
        key_counts = list(map(len, keys))
        values = map(etree._Element.values, compress(elements, key_counts))
        strings = (tags, texts, list(chain.from_iterable(keys)), list(chain.from_iterable(values)))
        levels.append(
            Level(
                *(pa.array(each, pa.string()) for each in strings),
                *(pa.array(each, pa.int32()) for each in (counts, key_counts)),
            )
        )
        elements = list(chain.from_iterable(compress(elements, counts)))
    return levels, inline
