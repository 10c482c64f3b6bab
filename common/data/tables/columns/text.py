"""Parse free-text columns into indices of documents in a corpus."""

from common.data.schema import TextColumn
from common.data.tables.cells import STRING_NA_VALUES
from common.data.tables.columns.base import ColumnwiseParser, ParsedColumn
from common.data.texts import TextCorpus


class TextParser(ColumnwiseParser[TextColumn]):
    """Encodes a cell as its document index. The preprocessor learns the vocabulary."""

    def _fit_column(self, index: int) -> ParsedColumn:
        return self._parse_column(index, TextColumn(self.table.layout.names[index]))

    def _parse_column(self, index: int, column: TextColumn) -> ParsedColumn:
        cells = self.get_strings(index, STRING_NA_VALUES)
        return ParsedColumn(column, cells.to_float_codes(), corpus=TextCorpus(cells.values))
