"""Selection tables of spreadsheets, Raven, Audacity, BirdNET and Kaleidoscope."""

import numpy as np
import pytest

from station.audio.discovery import find_single_recording
from station.audio.selections import Selection, read_selections
from station.core.errors import InputError
from support.events import make_event, write_events
from support.pipeline import make_config
from support.recorder_files import write_bwf
from support.results import export_dataset
from support.scenes import write_audio

CONFIG = make_config()
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
EXPECTED_SELECTIONS = [Selection(start_s=1.5, end_s=3), Selection(start_s=61, end_s=62.25)]


@pytest.fixture
def parse_selections(tmp_path):
    """Return a function that reads a table for the 100 s recording card/take.wav."""
    path = write_audio(tmp_path / "card/take.wav", np.zeros((4, 100_000)), 1000)

    def parse_text(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_selections(tmp_path / name, find_single_recording(path, CONFIG))

    return parse_text


@pytest.mark.parametrize(
    "text",
    [
        "start_s,end_s\n1.5,3\n61,62.25",
        "North meadow\r\n\r\nEnd_S;Start_S\r\n3;1,5\r\n;\r\n62,25;61\r\n",
        '"start_s", "end_s"\n"0:01.5", "0:03"\n1:01, 0:01:02.25\n',
        "1.500000\t3.000000\tsong\n61.000000\t62.250000\tñandú\n",
        "Start (s),End (s),Common name,Confidence\n1.5,3.0,Ñandú,0.9\n61,62.25,Wren,0.5\n",
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\n"
        "1\tWaveform 1\t1\t1.5\t3\n1\tSpectrogram 1\t1\t1.5\t3\n1\tSpectrogram 1\t2\t1.5\t3\n"
        "2\tWaveform 1\t1\t61\t62.25\n2\tSpectrogram 1\t1\t61\t62.25\n",
        '"species, common",start_s,end_s,snr\nwren,1.5,3,4\n"a\nb",61,62.25,70\n',
        "INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,TIME\nC:\\Año,card,take.wav,0,1.5,1.5,06:00:01\n"
        "C:\\Año,other,take.wav,0,7,1,06:00:07\nC:\\Año,card,take.wav,0,61,1.25,06:01:01\n",
        'input,start_time,end_time,species_name\n"D:\\card\\TAKE.WAV","00:00:01.50","00:00:03.00",a\n'
        '"D:\\card\\b.wav","00:00:09.00","00:00:12.00",a\n"D:\\card\\TAKE.WAV","00:01:01.00","00:01:02.25",a\n',
        "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\n"
        "5\t6\tfirst.wav\t5\n601.5\t603\ttake.wav\t1.5\n661\t662.25\ttake.wav\t61\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_table_format_and_encoding_gives_the_same_selections(parse_selections, text, encoding):
    assert parse_selections(text, encoding) == EXPECTED_SELECTIONS


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t3\towl\n\\\t2000\t9000\n",
        'start_s,end_s,low_hz,high_hz\n1.5,3,"2,000","9,000"\n',
        "start_s;end_s;low_hz;high_hz\n1,5;3;2.000;9.000\n",
        "start_s;end_s;low_hz;high_hz\n1,500;3,000;2 000;9.000,0\n",
        f"{RAVEN_HEADER}\n1\tWaveform 1\t1\t1.5\t3\t0\t22050\n"
        "1\tSpectrogram 1\t1\t1.5\t3\t2000.000\t9000.000\n",
    ],
)
def test_the_frequency_band_is_parsed(parse_selections, text):
    assert parse_selections(text) == [Selection(start_s=1.5, end_s=3, band_hz=(2000, 9000))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start_s,end_s\n3,1", "line 2: runs from 3 to 1"),
        ("start_s,end_s\n1,5,2,5", "write decimals with a point"),
        ("start_s\tend_s\n1\t5\t6\n2\t7\t8", "give every column a heading"),
        ("start_s,end_s\n#VALUE!,2", "start_s is '#VALUE!'"),
        ("start_s,end_s\n1,", "end_s is ''"),
        ("start_s,end_s\n200,201", "after the recording ends"),
        ("start_s,end_s,low_hz,high_hz\n1.5,3,2,9", "write frequencies in Hz"),
        ("when,what\n1,2", "no start_s and end_s columns"),
        ("PK\3\4\0\0", "such as a workbook"),
        ("input,start_time,end_time\nother.wav,1,2", "its rows are of other.wav"),
        ("start_s,end_s,file\n1,2,a/take.wav\n1,2,b/take.wav", "both a/take.wav and b/take.wav"),
        ("Begin Time (s)\tEnd Time (s)\tFile Offset (s)\n1\t2\t1\n61\t62\t1", "several audio files"),
    ],
)
def test_an_invalid_table_is_rejected_with_its_cause(parse_selections, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_selections(text)


def test_a_table_of_another_file_is_recognised_by_its_name_or_its_path(parse_selections, tmp_path):
    text = "start_s,end_s\n1.5,3\n61,62.25"
    assert parse_selections(text, name="take.Table.1.selections.txt") == EXPECTED_SELECTIONS
    with pytest.raises(InputError, match="is named after dusk"):
        parse_selections(text, name="dusk.BirdNET.results.csv")
    other_path = write_audio(tmp_path / "other/take.wav", np.zeros((4, 50_000)), 1000)
    with pytest.raises(InputError, match="its rows are of"):
        parse_selections(f"start_s,end_s,file\n1,2,{other_path}")


def test_rows_of_a_later_file_of_a_joined_recording_are_offset(tmp_path):
    write_bwf(tmp_path / "card/a.wav", np.zeros((4, 88_200)))
    write_bwf(tmp_path / "card/b.wav", np.zeros((4, 88_200)), "2027-01-0406:00:02")
    (tmp_path / "rows.csv").write_text("file,start_s,end_s\na.wav,0.5,1\nb.wav,0.5,1\n")
    selections = read_selections(tmp_path / "rows.csv", find_single_recording(tmp_path / "card", CONFIG))
    assert selections == [Selection(start_s=0.5, end_s=1), Selection(start_s=2.5, end_s=3)]


def test_a_raven_export_of_two_recordings_is_read_back_per_recording(parse_selections, tmp_path):
    events = [
        make_event(1.5, None, recording="card/take.wav"),
        make_event(7, None, recording="card/other.wav"),
    ]
    export_dataset(write_events(tmp_path / "a.jsonl", events), tmp_path / "a.txt")
    text = (tmp_path / "a.txt").read_text()
    assert {"Begin Path", "File Offset (s)"} <= set(text.splitlines()[0].split("\t"))
    assert parse_selections(text) == [Selection(start_s=1.5, end_s=3.5, band_hz=(2000, 7000))]
