#!/bin/bash
# Reports the exit code of each stage of the last pipeline, since the shell's own exit code gives only the last stage's.
# Bash reads this file, as BASH_ENV, before a command or a script that has a pipe in it (src/engine/run/script.c).
__sandlot_report=$SANDLOT_REPORT

# STATUS EXIT_CODE... Returns STATUS.
__sandlot_report_pipeline() {
	builtin local IFS=,
	if (($# > 2)); then
		# Under `ulimit -f`, the write would otherwise kill the shell.
		builtin trap '' XFSZ
		builtin printf '{"type":"pipeline","exit_codes":[%s]}\n' "${*:2}" >>"$__sandlot_report"
	fi
	builtin return "$1"
}

# A command runs under `eval`, which leaves no trace of its pipelines, so this is added to the command's text. A script,
# or a command that may leave by `exit`, runs it as a trap.
# shellcheck disable=SC2016
__epilogue=$'\n\n{ __sandlot_report_pipeline "$?" "${PIPESTATUS[@]}" && ((1)); } &>/dev/null'
if [[ $- != *c* || $(<"$1") == *exit* ]]; then
	# shellcheck disable=SC2064
	trap "$__epilogue" EXIT
fi
if [[ $- == *c* && $(shopt -s extglob && eval $'set -n\n'"$(<"$1")" 2>&1) ]]; then
	# The epilogue would become part of an unfinished text, such as one whose last here-document has no end.
	__epilogue=''
fi

# Puts back the caller's own BASH_ENV, and reads it as bash would have.
BASH_ENV=$SANDLOT_BASH_ENV
unset SANDLOT_REPORT SANDLOT_BASH_ENV
if [[ ! $BASH_ENV ]]; then
	unset BASH_ENV
elif [[ -f ${BASH_ENV@P} ]]; then
	# shellcheck source=/dev/null
	source "${BASH_ENV@P}"
fi
