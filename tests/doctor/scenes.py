"""Machines and failures that the cases share."""

from typing import NamedTuple

from fake_drivers import MISSING_BITCODE
from machines import (
    CPU,
    FEDORA,
    RX_580,
    RX_6700,
    TITAN,
    UBUNTU,
    VENDORS,
    Machine,
    fails,
)


class Case(NamedTuple):
    id: str
    severity: str
    machine: Machine
    near_miss: Machine
    fix: str  # part of it


NAVI = Machine(RX_6700)
POLARIS = Machine(RX_580)
GEFORCE = Machine(TITAN, system=UBUNTU)
GOOD = NAVI.driver("rocm", RX_6700)
EMPTY_ROCM = NAVI.driver("rocm")
POCL = Machine().driver("pocl", CPU)
ROCM_ICD = {"file": f"{VENDORS}/amdocl64.icd", "library": "libamdocl64.so"}
ROCM_LIBRARY = "/opt/rocm-6.3.3/lib/libamdocl64.so"
RENDER = "/dev/dri/renderD128"
CUDA_LOADER = "/usr/local/cuda/lib64/libOpenCL.so.1"
WSL = (
    Machine()
    .set("system", kernel="5.15.167.4-microsoft-standard-WSL2")
    .add("nodes", path="/dev/dxg", state="opens")
)
CONDA = NAVI.variable("CONDA_PREFIX", "~/conda").set(
    "loader", path="~/conda/lib/libOpenCL.so.1", vendor_directory="~/conda/etc/OpenCL/vendors"
)
FEDORA_580 = Machine(RX_580, system=FEDORA)
LLVM_CLASH = "CommandLine Error: Option 'h' registered more than once!"
NO_BITCODE = fails("build", MISSING_BITCODE)
SYNTAX_ERROR = fails("build", "input.cl:1:1: error: expected identifier")
WRONG_GEMM = fails("gemm", "the driver computes wrong numbers in CLBlast's SGEMM", "wrong")
ATOMICS = "kfd kfd: amdgpu: skipped device 1002:67df, PCI rejects atomics"
NO_KFD_580 = Machine({**RX_580, "in_kfd": False}).driver("rocm")


def jointly(machine: Machine, outcome: str, problem: str = "") -> Machine:
    return machine.set("loader", joint_tried=True, joint_outcome=outcome, joint_problem=problem)


def docker(machine: Machine) -> Machine:
    return machine.set("system", sandbox="docker")


def rocm(version: str) -> Machine:
    return POLARIS.driver("rocm").set("software", rocm=version)
