"""Running a form between guard pages."""

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.plan.build import plan_form
from tools.guard_pages import run_guarded


def run_form(form, arrays, target, at_end):
    plan, sources = plan_form(form, target), [arrays[source] for source in form.sources]
    results = [None] if form.in_place else form.result_types
    return run_guarded(cpu.plan_llvm(plan), target, sources, results, plan.scratch_bytes, at_end=at_end)
