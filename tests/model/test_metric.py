import pytest

from kubectl_zentune.model.metric import GAUGES, PEAKS, meaning_of

EVALUATION_METRICS = """
eval_loss eval_mean_token_accuracy val_loss_epoch val/acc_step eval_token_f1 test_seq_accuracy valLoss
eval_entropy val_coverage_epoch eval_rewards/chosen validation/top1 val_loss_all_tokens
dev_wer eval_sample_auc
"""
OTHER_METRICS = """
eval_runtime eval_samples_per_second eval_steps val_check_interval eval_batch_size eval_num_tokens eval_step
eval_accumulation_steps eval_model_preparation_time val_epoch test_samples eval_peak_memory
loss interval std_dev
"""
LOADER_TIMES = [
    "data_time",
    "dataloader time",
    "batch_load_time",
    "data_timer",
    "dl_time",
    "batch fetch",
    "dl_time_per_step",
    "dataloading_time_per_step",
    "prefetch time per batch",
    "get_batch_time",
    "next_batch_ms",
    "input time/step",
    "batch_prep_time",
    "batch_read_time",
    "h2d_time_per_batch",
    "batch-generator time",
    "collate_ms_per_batch",
]


@pytest.mark.parametrize("name", EVALUATION_METRICS.split())
def test_a_held_out_quality_is_an_evaluation_metric_whatever_else_its_name_holds(name):
    assert meaning_of(name).is_evaluation
    assert meaning_of(name).is_learned


@pytest.mark.parametrize("name", OTHER_METRICS.split())
def test_an_evaluations_time_or_size_is_no_evaluation_metric(name):
    assert not meaning_of(name).is_evaluation


@pytest.mark.parametrize("name", LOADER_TIMES)
def test_the_loaders_share_of_a_step_is_no_speed(name):
    assert (meaning_of(name).kind, meaning_of(name).role) == ("other", "other")


@pytest.mark.parametrize(
    ("name", "role", "rises", "is_learned"),
    [
        ("input tokens/s", "speed", True, False),
        ("batch_time", "speed", False, False),
        ("train_runtime", "speed", False, False),
        ("lm loss", "loss", False, True),
        ("duration_loss", "loss", False, True),
        ("loss_scale", "other", False, True),
        ("grad_norm", "gradient", False, True),
        ("val/mAP50", "score", True, True),
        ("val_mIoU", "score", True, True),
        ("eval_token_f1", "score", True, True),
        ("val_top1_error", "score", False, True),
        ("eval_perplexity", "score", False, True),
        ("eval_runtime", "other", False, False),
        ("max mem", "memory", False, False),
    ],
)
def test_a_name_gives_a_role_and_a_direction(name, role, rises, is_learned):
    metric = meaning_of(name)
    assert (metric.role, metric.rises, metric.is_learned) == (role, rises, is_learned)


def test_no_gauge_is_learned_and_only_peaks_of_memory_are_peaks():
    assert not any(meaning_of(name).is_learned for name in GAUGES)
    names = {*GAUGES, "max_mem", "MaxMemAllocated", "max_steps"}
    assert {name for name in names if meaning_of(name).is_peak} == {*PEAKS, "max_mem", "MaxMemAllocated"}
