import math
from pathlib import Path

import pytest

from deeprl import UserError
from deeprl.alphago import sgf
from deeprl.alphago.games import named

GO = named("Go9", {})
PLAIN = "(;GM[1]SZ[9]KM[6.5]RE[W+R];B[cc];W[gg];B[cg])"


def read(content):
    Path("game.sgf").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sgf.read(Path("game.sgf"), GO)


def lessons(record):
    return " ".join(f"{'BW'[place % 2]}-{GO.move_names[record.moves[place]]}" for place in record.lessons)


@pytest.mark.parametrize(
    ("body", "learned", "stones"),
    [
        (";B[cc];W[gg]", "B-C7 W-G3", 2),
        ("HA[2]AB[cc][gg];W[ee];B[ef]", "W-E5 B-E4", 4),
        ("HA[2];AB[cc][gg]PL[W];W[ee]", "W-E5", 3),
        ("HA[2];B[cc];B[gg];W[ee]", "W-E5", 3),
        ("AB[aa:ba]AW[ii][hi][gi];B[ee]", "B-E5", 6),
        (";W[ee];B[cc]", "W-E5 B-C7", 2),
        (";B[cc];W[];B[dd];W[tt];B[]", "B-C7 W-pass B-D6 W-pass B-pass", 2),
        (";B[cc];W[gg];W[dd]", "B-C7 W-G3 W-D6", 3),
        (";B[cc];W[];B[];W[dd]", "B-C7 W-D6", 2),
        (";B[cc](;W[gg]C[a (; b\\]](;B[ee])(;B[aa]))(;W[hh])", "B-C7 W-G3 B-E5", 3),
    ],
)
def test_records_as_people_have_them(body, learned, stones):
    (record,) = read(f"(;SZ[9]{body})").records
    assert lessons(record) == learned and abs(GO.stones([GO.after(record.moves)])).sum() == stones
    assert math.isnan(record.outcome) and record.owners is None


@pytest.mark.parametrize(
    ("declared", "encoding", "comment"),
    [
        ("Shift_JIS", "shift_jis", "表"),  # ends in the byte of a backslash
        ("GB2312", "gbk", "乚乗"),
        ("Big5", "big5", "功"),
        ("GB2312", "utf-8-sig", "黑"),
        ("UTF-8", "utf-16", "黑"),
        ("unheard-of", "latin-1", "é"),
        ("", "cp1252", "é"),
    ],
)
def test_encodings(declared, encoding, comment):
    text = PLAIN.replace("GM[1]", f"CA[{declared}]\r\n").replace(";W", f"C[{comment}];W")
    (record,) = read(f"From a mail\r\n{text}\r\n".encode(encoding)).records
    assert (lessons(record), record.komi, record.outcome) == ("B-C7 W-G3 B-C3", 6.5, -1)


def test_bad_games_are_counted_and_the_others_kept():
    bad = {
        "(;SZ[19];B[cc])": "of another size",
        "(;B[cc])": "of another size",
        "(;SZ[9:13];B[cc])": "of another size",
        "(;GM[11]SZ[9];B[cc])": "of another game",
        "(;SZ[9];B[cc];W[cc])": "with an illegal move",
        "(;SZ[9];B[ba];W[ii];B[ab];W[aa])": "with an illegal move",
        "(;SZ[9];B[zz])": "with an illegal move",
        "(;SZ[9];B[aa];W[bb];W[aa])": "with an illegal move",
        "(;SZ[9];B[aa];AW[bb];W[cc])": "edited in mid-game",
        "(;SZ[9]AB[aa])": "without moves",
    }
    found = read(PLAIN + "\n".join(bad) + PLAIN + PLAIN[:-4])
    assert len(found.records) == 2 and "4 with an illegal move, 3 of another size" in found.reasons()
    assert [(one["game"], one["reason"]) for one in found.skipped] == [*enumerate(bad.values(), 2), (13, "damaged")]


def test_data_without_a_usable_game_is_refused(monkeypatch):
    with pytest.raises(UserError, match="the board is 19x19"):
        read("(;SZ[19];B[cc])")
    with pytest.raises(UserError, match="1 damaged"):
        read("")
    with pytest.raises(UserError, match="Cannot read"):
        sgf.read(Path("absent"), GO)
    monkeypatch.setattr(sgf, "LARGEST_FILE", 5)
    with pytest.raises(UserError, match="larger than"):
        read(PLAIN)


def test_owners_are_kept_only_where_the_board_gives_the_recorded_result():
    counted, cleaned = read("".join(f"(;SZ[9]KM[7.5]RE[{end}];B[cc];W[];B[])" for end in ("B+73.5", "B+3.5"))).records
    assert counted.owners.sum() == 81 and cleaned.owners is None
    (again,) = read(sgf.write(counted, GO, "a]b\\", "c")).records
    assert lessons(again) == lessons(counted) and sgf.result_of(again) == "B+73.5"
