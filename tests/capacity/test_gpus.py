import pytest

from kubectl_zentune.capacity.gpus import is_gpu
from kubectl_zentune.planning.cost import gpu_count
from tests.workloads.jobs import containers, job, tuned

GPUS = """nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/a100 nvidia.com/mig-1g.5gb amd.com/gpu
amd.com/cpx_nps4 gpu.intel.com/i915 habana.ai/gaudi google.com/tpu aws.amazon.com/neuron huawei.com/Ascend910
volcano.sh/vgpu-number"""
OTHERS = """cpu hugepages-2Mi nvidia.com/gpumem nvidia.com/gpucores gpu.intel.com/millicores
aliyun.com/gpu-mem nvidia.com/mlnxnics nvidia.com/hostdev nvidia.com/rdma0 rdma/hca vpc.amazonaws.com/efa
example.com/license"""


def test_slices_models_and_other_vendors_count_but_their_memory_and_network_cards_do_not():
    assert list(filter(is_gpu, f"{GPUS} {OTHERS}".split())) == GPUS.split()


def test_the_plan_and_the_knob_agree_on_a_gpu_named_by_its_model():
    made = tuned(job(workers=2, resources={"limits": {"nvidia.com/a100": 4}}), gpu=3)
    assert (gpu_count(made), containers(made)[0]["resources"]) == (6, {"limits": {"nvidia.com/a100": 3}})


@pytest.mark.parametrize(
    ("asked", "count"),
    [
        (None, 1),
        ({"exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}}, 4),
        ({"exactly": {"deviceClassName": "compute-domain-default-channel.nvidia.com"}}, 0),
    ],
)
def test_a_claim_counts_as_the_devices_of_its_template(asked, count):
    spec = {"spec": {"devices": {"requests": [asked]}}}
    template = {"kind": "ResourceClaimTemplate", "metadata": {"name": "t"}, "spec": spec}
    claims = {"resourceClaims": [{"name": "c", "resourceClaimTemplateName": "t"}]}
    made = job(references=[template] if asked else [], pod=claims, resources={"claims": [{"name": "c"}]})
    assert "t" in [each.name for each in made.wanted_references()]
    assert gpu_count(made) == count
