import pytest

from ipusim._encoding.table import TableError, forms, parse_table, refuse_overlaps

GOOD = "inc d:m, i:u16 | c0100000 0000dddd iiiiiiii iiiiiiii | main"


def test_a_row_gives_its_fixed_bits_and_fields():
    (form,) = parse_table(GOOD)
    assert (form.mask, form.match) == (0x7FF00000, 0x20000000)
    assert [operand.bits for operand in form.operands] == [(16, 17, 18, 19), tuple(range(16))]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("0000dddd", "000xdddd", "unassigned"),
        ("0000dddd", "000dddd", "32 bits"),
        ("c0100000", "x0100000", "starts with c, 0 or 1"),
        ("0000dddd", "00000ddd", "needs 4 bits"),
        ("i:u16", "i:u12", "needs 12 bits"),
        ("d:m, i", "d:m, d:m, i", "overlap"),
        ("d:m", "d:q", "cannot read the operand"),
        ("| main", "| main fast", "unknown attribute"),
        ("| main", "| main aux", "either main or aux"),
        ("| main", "|", "either main or aux"),
        ("| main", "", "a row is"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(old, new, reason):
    with pytest.raises(TableError, match=f"instructions.txt:2: .*{reason}"):
        parse_table("# a comment\n" + GOOD.replace(old, new))


def test_two_rows_that_match_one_word_are_refused():
    narrower = "one d:m | c0100000 0000dddd 00000000 00000001 | main"
    with pytest.raises(TableError, match="inc and one overlap"):
        refuse_overlaps(parse_table(f"{GOOD}\n{narrower}"))


def test_the_real_table_has_every_form_once():
    refuse_overlaps(forms())
    assert sum(form.exists_on("ipu2") for form in forms()) == 340 + 9  # and sync, and the exchange
    assert sum(form.since == "ipu21" for form in forms()) == 19
