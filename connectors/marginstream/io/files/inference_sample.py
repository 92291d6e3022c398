"""Reads the inference sample: the first records of the inputs, regardless of block and file boundaries."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter

from marginstream.io.files.blocks import concatenate_blocks
from marginstream.io.files.inputs import ReaderBlock
from marginstream.io.parsing import limits
from marginstream.io.parsing.columns import ParsedRecords
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema.sample_buffer import SampleBuffer

SAMPLE_RECORDS = limits.INFERENCE_SAMPLE_ROWS * 5 // 4  # Fills the sample even if a fifth are invalid.


@dataclass(frozen=True)
class InferenceSample:
    parts: list[ParsedRecords]
    """The parsed records of the sample."""
    all_blocks: Iterator[ReaderBlock]
    """The entire input, starting with the sampled blocks."""
    has_all_fields: bool
    """Whether later records cannot have a field that the sample lacks."""
    is_timed_out: bool
    """Whether the sample of an unbounded source ended at its timeout."""


def read_inference_sample(
    blocks: Iterator[ReaderBlock], *, is_unbounded: bool, known_names: Sequence[str] = ()
) -> Generator[None, None, InferenceSample]:
    """Read and return the sample, yielding whenever an unbounded source is idle.

    Field names are resolved to ``known_names``, and then to the spelling in the first file that has them.
    """
    buffer = SampleBuffer[ReaderBlock]()
    excess_blocks: list[ReaderBlock] = []
    size_bytes = 0
    is_exhausted = is_timed_out = False
    for reader, block in blocks:
        if block is not None:
            remaining_count = SAMPLE_RECORDS - buffer.record_count
            if len(block) > remaining_count:
                block, excess_blocks = block[:remaining_count], [(reader, block[remaining_count:])]
            buffer.add_part((reader, block), len(block))
            size_bytes += block.records.nbytes
        elif not buffer.parts or buffer.parts[-1][0] is not reader:
            buffer.add_part((reader, None), 0)  # A file without records still needs a saved position.
        is_timed_out = is_unbounded and buffer.is_timed_out
        if (
            buffer.record_count == SAMPLE_RECORDS
            or size_bytes > limits.INFERENCE_SAMPLE_BYTES
            or is_timed_out
        ):
            break
        if is_unbounded and block is None:
            yield None
    else:
        is_exhausted = True

    sampled_blocks = _merge_blocks_by_reader(buffer.parts)
    return InferenceSample(
        parts=_parse_blocks(sampled_blocks, known_names),
        all_blocks=chain(sampled_blocks, excess_blocks, blocks),
        has_all_fields=is_exhausted or all(reader.has_fixed_columns for reader, _ in sampled_blocks),
        is_timed_out=is_timed_out,
    )


def _merge_blocks_by_reader(reader_blocks: list[ReaderBlock]) -> list[ReaderBlock]:
    merged: list[ReaderBlock] = []
    for reader, group in groupby(reader_blocks, key=itemgetter(0)):
        blocks = [block for _, block in group if block is not None]
        merged.append((reader, concatenate_blocks(blocks) if blocks else None))
    return merged


def _parse_blocks(reader_blocks: list[ReaderBlock], known_names: Sequence[str]) -> list[ParsedRecords]:
    parts = []
    names = dict.fromkeys(known_names)
    for reader, block in reader_blocks:
        if block:
            for part in reader.parse_block(block, None, NameResolver(names)):
                parts.append(part)
                names.update(dict.fromkeys(part.columns))
    return parts
