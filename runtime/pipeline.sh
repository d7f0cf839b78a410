#!/bin/bash
# Bash reads this, as BASH_ENV, before a command or a script that has a pipe in it. It arranges to report the exit
# codes of the last pipeline's stages, of which the shell's own exit code tells only the last.
__sandlot_report=$SANDLOT_REPORT

# STATUS EXIT_CODE... Returns STATUS.
__sandlot_report_pipeline() {
	builtin local IFS=,
	if (($# > 2)); then
		builtin printf '{"type":"pipeline","exit_codes":[%s]}\n' "${*:2}" >>"$__sandlot_report"
	fi
	builtin return "$1"
}

# shellcheck disable=SC2016
__epilogue=$'\n\n{ __sandlot_report_pipeline "$?" "${PIPESTATUS[@]}" && ((1)); } 2>/dev/null'
if [[ $- != *c* ]]; then
	# shellcheck disable=SC2064
	trap "$__epilogue" EXIT
elif [[ $(shopt -s extglob && eval $'set -n\n'"$(<"$1")" 2>&1) ]]; then
	# A command runs under `eval`, which leaves no trace of its pipelines, so the epilogue is added to its text. But it
	# would become part of a text that stops short, such as one whose last here-document has no end.
	__epilogue=''
fi

BASH_ENV=$SANDLOT_BASH_ENV
unset SANDLOT_REPORT SANDLOT_BASH_ENV
if [[ ! $BASH_ENV ]]; then
	unset BASH_ENV
elif [[ -f ${BASH_ENV@P} ]]; then
	# shellcheck source=/dev/null
	source "${BASH_ENV@P}"
fi
