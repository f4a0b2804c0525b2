"""Turns a kernel's functions into machine code, for this processor or another."""

import ctypes
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from regretlab._engine.cache import remembered
from regretlab._engine.native.addresses import SIGNATURE
from regretlab._engine.native.emit import Function
from regretlab._engine.native.graph import Unsupported

# The kernel's entry point. It plays from round `t` up to each of the stops, a block at a time, and
# measures there. If `t` is 0, it first sets up the state.
_ENTRY = """
define void @advance(ptr %words, i64 %t, ptr %stops, i64 %count, i64 %block) {{
entry:
  {flush}
  %fresh = icmp eq i64 %t, 0
  br i1 %fresh, label %begin, label %stop
begin:
  call void @start(ptr %words, i64 1, i64 1, i64 0)
  br label %stop
stop:
  %number = phi i64 [0, %entry], [0, %begin], [%following, %measure]
  %from = phi i64 [%t, %entry], [1, %begin], [%now, %measure]
  %place = getelementptr i64, ptr %stops, i64 %number
  %end = load i64, ptr %place
  br label %test
test:
  %now = phi i64 [%from, %stop], [%later, %play]
  %left = sub i64 %end, %now
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %play, label %measure
play:
  %rounds = call i64 @llvm.smin.i64(i64 %left, i64 %block)
  call void @play(ptr %words, i64 %now, i64 %rounds, i64 0)
  %later = add i64 %now, %rounds
  br label %test
measure:
  call void @measure(ptr %words, i64 %now, i64 1, i64 %number)
  %following = add i64 %number, 1
  %again = icmp slt i64 %following, %count
  br i1 %again, label %stop, label %done
done:
  {restore}
  ret void
}}
"""
# Subnormal numbers are very slow, so they are flushed to zero for the length of a call.
_X86_MODES = {
    "flush": """%saved = alloca i32
  %wanted = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %saved)
  store i32 u0x9FC0, ptr %wanted
  call void @llvm.x86.sse.ldmxcsr(ptr %wanted)""",
    "restore": "call void @llvm.x86.sse.ldmxcsr(ptr %saved)",
}
_ARM_MODES = {
    "flush": """%saved = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 u0x1000000)""",
    "restore": "call void @llvm.aarch64.set.fpcr(i64 %saved)",
}
_SETTINGS = _LEVEL, _PASSES = 1, ("sroa", "simplify_cfg")  # the schedule does the rest
_ADVANCE = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64
)


class Processor(NamedTuple):
    """A target for LLVM: its triple, the name of its CPU, and its comma-separated features."""

    triple: str
    name: str
    features: str

    @property
    def x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16


@cache
def binding() -> Any:
    """Return llvmlite's interface to LLVM, ready for any target."""
    try:
        from llvmlite import binding as llvm
    except (ImportError, OSError) as error:
        raise Unsupported(f"anything without llvmlite ({error})") from None
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@cache
def this_processor() -> Processor:
    llvm = binding()
    if not (triple := llvm.get_process_triple()).startswith(("x86_64", "aarch64", "arm64")):
        raise Unsupported(f"for the processor {triple}")
    return Processor(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def vector_attributes(processor: Processor) -> str:
    """Return the attributes that let a function use the processor's widest vectors."""
    bits = 8 * processor.vector_bytes
    aligned = "alignstack(64)"  # or a spilled vector may span two cache lines
    widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    return f"noinline nounwind {aligned} {widths}"


def module_text(functions: Sequence[Function], processor: Processor) -> str:
    """Join the entry point and a kernel's functions into the text of one LLVM module."""
    declarations = {line: None for function in functions for line in function.declarations}
    lines = [
        _ENTRY.format(**(_X86_MODES if processor.x86 else _ARM_MODES)),
        *declarations,
    ]
    # `start` runs once for each tile, so it is not optimised. LLVM 22.1 then aborts on some
    # blends of 16-bit words, unless AVX2 is off (llvm-project, pull request 178883).
    without_avx2 = f'"target-features"="{processor.features},-avx2" ' if processor.x86 else ""
    unoptimised = "optnone " + without_avx2
    for function in functions:
        extra = unoptimised if function.name == "start" else ""
        lines.append(
            f"define void @{function.name}({SIGNATURE}) {extra}{vector_attributes(processor)} {{"
        )
        lines += [*function.variables, *function.lines, "ret void", "}"]
    return "\n".join(lines)


def _machine(processor: Processor) -> Any:
    target = binding().Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=_LEVEL, jit=True)


def optimised(text: str, processor: Processor) -> tuple[Any, Any]:
    """Parse and optimise LLVM text, and return the module with its target machine."""
    llvm, machine = binding(), _machine(processor)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine


def loaded(text: str, name: str = "advance", signature: Any = _ADVANCE) -> Callable[..., None]:
    """Compile a module and return one of its functions, which runs without Python's lock."""
    llvm, processor = binding(), this_processor()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(processor))
    for called in re.findall(r"^declare .* @(\w+)\(", text, re.MULTILINE):
        if not llvm.address_of_symbol(called):  # LLVM would abort on a missing symbol
            raise Unsupported(f"{called}, which this system's C library lacks")

    def object_code() -> bytes:
        module, machine = optimised(text, processor)
        return machine.emit_object(module)

    source = repr((text, processor, llvm.llvm_version_info, _SETTINGS))
    engine.add_object_file(llvm.ObjectFileRef.from_data(remembered(source, object_code)))
    engine.finalize_object()
    function = signature(engine.get_function_address(name))
    function.engine = engine  # which owns the code
    return function
