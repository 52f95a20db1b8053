import csv
import io

from slabwatch.reporting.csv_output import write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    file = io.StringIO(newline="")
    write_csv(file, ["=a", "b"], [[-1.5, None], ["\t@x", "+1"], ["one\r=two", "-K0+005"]])
    file.seek(0)
    assert list(csv.reader(file)) == [["'=a", "b"], ["-1.5", ""], ["'\t@x", "'+1"], ["one\n=two", "'-K0+005"]]
