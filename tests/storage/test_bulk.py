import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exploration.errors import UserError
from exploration.pipeline.connection import connect
from exploration.storage import bulk
from exploration.storage.database import execute

SCHEMA = pa.schema({"id": pa.int64(), "text": pa.string(), "number": pa.float64()})
CREATE = "CREATE TEMPORARY TABLE t (id bigint, text text, number float8) ON COMMIT DROP"
texts = (
    st.none()
    | st.sampled_from(["", "NA", "null", "\\.", "a\nb", '"', "'; --"])
    | st.text(st.characters(min_codepoint=1, codec="utf-8"))
)


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), texts, st.floats(allow_nan=False)), max_size=4),
        max_size=4,
    )
)
def test_small_batches_come_back_exactly(batches):
    tables = [
        pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in b], SCHEMA)
        for b in batches
    ]
    with connect().transaction() as connection:
        execute(connection, CREATE)
        assert bulk.write(connection, "t", SCHEMA, tables) == sum(map(len, batches))
        assert bulk.read(connection, "SELECT * FROM t", SCHEMA) == pa.concat_tables(
            [SCHEMA.empty_table(), *tables]
        )


def test_an_error_in_the_rows_source_comes_through():
    def failing():
        yield pa.table([[1], ["a"], [1.0]], schema=SCHEMA)
        raise UserError("the source broke")

    with pytest.raises(UserError, match="the source broke"), connect().transaction() as connection:
        execute(connection, CREATE)
        bulk.write(connection, "t", SCHEMA, failing())
