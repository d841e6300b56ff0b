"""Saving and loading trial records."""

import json

from stylecap.sweeps.trial_store import RECORD_FILE, TrialMetrics, TrialStore

PARAMETERS = {"lambda": 0.5}
FORMAT_1_RECORD = {
    "config": PARAMETERS,
    "began": 1.0,
    "marks": {"4": {"score": 0.5, "measure": "CIDEr", "curves": {}, "strengths": {}}},
    "seconds": 2.0,
    "ended": 3.0,
    "status": "finished",
    "cause": "",
    "points": {},
    "tables": {},
}


def test_saved_record_is_found_by_its_parameters(tmp_path):
    store = TrialStore(tmp_path)
    record = store.load_record(PARAMETERS)
    record.metrics_by_quarter[1] = TrialMetrics(score=0.5, metric_name="CIDEr")
    record.log_curves("decoder", [(1, {"train/loss": 2.0})])
    store.save_record(record)
    assert store.load_record(dict(PARAMETERS)) == record
    assert store.list_records() == [record]


def test_format_1_record_is_ignored(tmp_path):
    store = TrialStore(tmp_path)
    record_path = store.get_model_directory(PARAMETERS).with_name(RECORD_FILE)
    record_path.parent.mkdir()
    record_path.write_text(json.dumps(FORMAT_1_RECORD))
    assert store.list_records() == []
    record = store.load_record(PARAMETERS)
    assert (record.status, record.metrics_by_quarter) == ("running", {})
