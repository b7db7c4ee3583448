"""Selection of the extractor that the services use."""

from extract.extractors.date_interpretations import DateInterpretationExtractor
from extract.extractors.local import LocalExtractor
from extract.extractors.protocol import Extractor


def get_extractor() -> Extractor:
    return DateInterpretationExtractor(LocalExtractor())
