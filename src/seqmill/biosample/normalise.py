"""Parsing a piece with lxml, which checks it and writes it back in a form regular enough to index with arrays."""

import re
from typing import Any

from lxml import etree

from seqmill.biosample.splitter import PROLOG, Piece, Source
from seqmill.errors import InputError


def normalise(source: Source, piece: Piece) -> bytes:
    """The piece in UTF-8, as only tags and text. `<` and `>` are always markup, and so is `"` within a tag."""
    root = _parse(source, piece)
    _check_records(source, piece, root)
    return etree.tostring(root, encoding="utf-8")


def _parse(source: Source, piece: Piece) -> Any:
    try:
        parser = etree.XMLParser(
            encoding=source.encoding,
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
            return _parse(source, piece._replace(xml=mended))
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
