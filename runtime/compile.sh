#!/bin/bash
# The driver for C and C++: compile.sh COMPILER REPORT SOURCE ARGS...
compiler=$1 report=$2 source=$3
shift 3
program=${report%/*}/program

if [[ $compiler == gcc ]]; then
	language_flags=(-x c)
else
	language_flags=(-x c++ -std=gnu++20)
fi

# The stage is reported first, since a limit may kill this script along with the compiler.
echo '{"type": "stage", "stage": "compile"}' >>"$report"
if ! "$compiler" "${language_flags[@]}" -O2 -pthread -iquote . -o "$program" "$source" -lm </dev/null; then
	echo '{"type": "error", "name": "CompileError", "value": "the code did not compile; see stderr",' \
		'"traceback": "", "stage": "compile"}' >>"$report"
	exit 1
fi
echo '{"type": "stage", "stage": "run"}' >>"$report"

# Line by line, or what the program printed before a timeout or a crash would be lost in its buffer.
exec stdbuf -oL "$program" "$@"
