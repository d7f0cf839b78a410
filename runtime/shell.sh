#!/bin/bash
# The driver of a persistent shell. docs/drivers.md gives the lines that the engine sends it.
#
# It is an interactive bash, because only that can abandon a command, loops and functions included, and live on:
# SIGINT takes it back to its prompt. Its standard input is the engine's socket. Its own output, with its prompts
# and any trace of these functions, is discarded; descriptors 58 and 59 hold the real streams for each command.
if [[ $- != *i* ]]; then
	exec bash --rcfile "$0" --noediting -i <&3 3<&- 58>&1 59>&2 >/dev/null 2>&1
fi
set +o history +o histexpand +o monitor -o errtrace
shopt -s execfail
unset HISTFILE MAILCHECK

# Programs must not inherit 58 and 59, but bash has no way to set close-on-exec. It does set that flag on the
# descriptors that it saves during a redirection (here 60 and 61) and on copies of those, so 58 and 59 become such copies.
exec >&58 2>&59
{ exec 58>&60 59>&61; } >&59 2>&59
exec >/dev/null 2>&1

# Ends the command with status $1.
__sandlot_abandon() {
	__sandlot_running='' __sandlot_forced_status=$1
	builtin trap - INT
	builtin kill -INT "$$"
	# Bash acts on the signal before its next command.
	((1))
}

__sandlot_in_command() {
	[[ ${__sandlot_running-} && $BASHPID == "$$" ]]
}

__sandlot_interrupted() {
	if __sandlot_in_command; then __sandlot_abandon 130; fi
}

# Like `exit`, a failure under `set -e` ends only the command, unless a trap is waiting for the shell to end.
__sandlot_exit_command() {
	if __sandlot_in_command && [[ ! $(builtin trap -p EXIT) ]]; then __sandlot_abandon "$1"; fi
}

# The trap on ERR. Returns failure if the shell must exit, and the trap then exits at once: bash's own exit for
# `set -e` would undo the command's redirections before the user's trap on EXIT ran.
__sandlot_failed() {
	if [[ $- == *e* ]] && __sandlot_in_command; then
		__sandlot_exit_command "$1"
		__sandlot_forced_status=$1
		((0))
	fi
}

exit() {
	{
		__sandlot_codes=("$?" "${PIPESTATUS[@]}")
		builtin local status="${1-${__sandlot_codes[0]}}" -
		builtin set +o xtrace
		# The trap on RETURN does not run for a command that is abandoned.
		builtin printf -v __sandlot_stages ,%d "${__sandlot_codes[@]:1}"
		if [[ $status =~ ^-?[0-9]+$ ]]; then __sandlot_exit_command "$status"; fi
	} 2>/dev/null
	builtin exit "$status"
}

# Restores the builtins that the driver needs, which a command may have disabled or hidden behind functions.
# In POSIX mode no function can hide `unset`.
__sandlot_restore_builtins() {
	__sandlot_builtin_works=''
	builtin printf -v __sandlot_builtin_works yes || ((1))
	if [[ ! $__sandlot_builtin_works ]]; then
		POSIXLY_CORRECT=1
		unset -f builtin enable
		unset POSIXLY_CORRECT
		enable builtin enable shopt
		builtin shopt -s expand_aliases
	fi
	builtin enable cd command eval exit export kill local printf read return source trap true unset
}

# Sets NAME=VALUE for this command alone.
__sandlot_set_for_command() {
	builtin local __sandlot_name="${1%%=*}"
	if [[ ! -v $__sandlot_name ]]; then
		__sandlot_undo+="builtin unset -v $__sandlot_name;"
	else
		__sandlot_undo+="builtin export $__sandlot_name=${!__sandlot_name@Q};"
		[[ ${!__sandlot_name@a} == *x* ]] || __sandlot_undo+="builtin export -n $__sandlot_name;"
	fi
	builtin export -- "${1?}"
}

# NAME=VALUE or NAME... Applies changes to the sandbox's variables, and skips names that a shell cannot have.
__sandlot_change() {
	for __sandlot_variable; do
		case $__sandlot_variable in
		*=*) builtin export -- "${__sandlot_variable?}" ;;
		*) builtin unset -v -- "$__sandlot_variable" ;;
		esac || ((1))
	done
}

# CWD STDIN_PATH NAME=VALUE... Returns the last command's status, for `$?`.
__sandlot_begin() {
	__sandlot_undo='' __sandlot_forced_status='' __sandlot_running=yes __sandlot_stages=''
	builtin export -n __sandlot_text __sandlot_undo
	builtin trap '{ \__sandlot_interrupted; } 2>/dev/null' RTMAX
	if [[ -f $2 ]]; then __sandlot_undo+="builtin command -p rm -f ${2@Q};"; fi
	if [[ $1 ]]; then
		__sandlot_undo+="builtin cd -- ${PWD@Q};"
		__sandlot_set_for_command "OLDPWD=${OLDPWD-}"
		builtin cd -- "$1" 2>&59 || __sandlot_abandon 1
	fi
	for __sandlot_variable in "${@:3}"; do
		__sandlot_set_for_command "$__sandlot_variable" 2>&59 || __sandlot_abandon 1
	done
	builtin return "${__sandlot_status-0}"
}

__sandlot_report() {
	builtin local LC_ALL=C IFS=' ' cwd="${PWD-}" backslash=\\ stat
	cwd=${cwd//"$backslash"/"$backslash$backslash"}
	cwd=${cwd//\"/"$backslash"\"}
	builtin read -ra stat </proc/self/stat
	builtin local ticks="$((stat[13] + stat[14] + stat[15] + stat[16]))"
	builtin printf -v __sandlot_line '{"type":"done","cell":%d,"exit_code":%d,"cpu_ms":%d,"cwd":"%s"}' \
		"$1" "$__sandlot_status" "$(((ticks - ${__sandlot_ticks-0}) * 10))" "${cwd//[[:cntrl:]]/?}"
	__sandlot_ticks=$ticks
	if [[ ${__sandlot_stages-} == ,*,* ]]; then
		__sandlot_line='{"type":"pipeline","exit_codes":['${__sandlot_stages#,}$']}\n'$__sandlot_line
	fi
}

# CELL. Reports the end of the command. The engine calls it twice, since an interrupt may abandon the first call.
__sandlot_end() {
	__sandlot_last=$? __sandlot_running='' __sandlot_text=''
	if [[ ${__sandlot_reported-} != "$1" ]]; then
		__sandlot_status=${__sandlot_forced_status:-$__sandlot_last}
		__sandlot_restore_builtins || ((1))
		# A shell that can no longer reach its streams is of no use.
		[[ -p /dev/fd/58 && -p /dev/fd/59 ]] && builtin true 57</dev/null || builtin exit "$__sandlot_status"
		__sandlot_report "$1" || ((1))
		builtin eval "${__sandlot_undo-}" || ((1))
		# With TMOUT set, bash would exit while it waits for the next command.
		builtin unset -v TMOUT || ((1))
		__sandlot_reported=$1
		builtin printf '%s\n' "$__sandlot_line" >&0
	fi
}

readonly -f __sandlot_{abandon,in_command,interrupted,exit_command,failed,restore_builtins}
readonly -f __sandlot_{set_for_command,change,begin,report,end}
trap '{ \__sandlot_failed "$?"; } 2>/dev/null || \builtin exit "$__sandlot_forced_status"' ERR
# A command is sourced, so this runs at its end, while the exit codes of its last pipeline are still known.
trap '{ \builtin printf -v __sandlot_stages ,%d "${PIPESTATUS[@]}"; } &>/dev/null' RETURN
printf '{"type":"ready","pid":%d}\n' $$ >&0
