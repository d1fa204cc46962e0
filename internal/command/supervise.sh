# Runs a prepared command and records how it ended. Each start of this script competes for one ticket.
# Arguments: state directory, work directory, timeout in seconds, log limit in blocks of 512 bytes,
# bytes of tail to keep, then the command. Names begin with __, so as not to alter the command's environment.
__dir=$1 __work=$2 __left=$3 __blocks=$4 __keep=$5 __path=$PATH __result=
shift 5
PATH=$PATH:/usr/bin:/bin
exec </dev/null >/dev/null 2>&1

# The result is a link because that appears whole and fits on a full disk. The command may have removed the directory.
finish() {
	rm -rf "$__dir/result"
	mkdir -p "$__dir"
	ln -s "$1" "$__dir/result"
	exit
}

trap '__result=137' TERM
trap '__result=timeout' USR1
cd "$__dir" && rmdir ticket || exit
{ (cd "$__work") && mkfifo out err out.copy err.copy; } 2>stderr || finish 126

# tee outlives the limit on its file, so tail still sees the true end. Both run before the command does.
exec 3<>out 4<>err 5<out 6<err 7>out 8>err 3>&- 4>&-
keep_log() {
	trap '' XFSZ
	ulimit -f "$__blocks"
	exec tee "$1" 5<&- 6<&- 7>&- 8>&-
}
keep_tail() { exec tail -c "$__keep" 5<&- 6<&- 7>&- 8>&-; }
keep_tail <out.copy >stdout.tail &
__tails=$!
keep_tail <err.copy >stderr.tail &
__tails="$__tails $!"
exec 3>out.copy 4>err.copy
keep_log stdout <&5 >&3 3>&- 4>&- &
__logs=$!
keep_log stderr <&6 >&4 3>&- 4>&- &
__logs="$__logs $!"
exec 3>&- 4>&-
rm -f out err out.copy err.copy

# A shell ignores INT and QUIT in the background. bash undoes that with trap; dash needs the help of env.
set -- "$(command -v setsid)" -- "$@"
env --default-signal=INT true && set -- "$(command -v env)" --default-signal=INT,QUIT "$@"
(
	trap - INT QUIT
	PATH=$__path
	cd "$__work" && exec "$@"
) >&7 2>&8 5<&- 6<&- 7>&- 8>&- &
__leader=$!
exec 7>&- 8>&-
ln -s "$__leader" leader

# Counting seconds survives a command that kills every sleep, and stands still in a paused sandbox.
(
	while [ "$__left" -gt 0 ]; do
		sleep 1
		__left=$((__left - 1))
	done
	kill -USR1 $$
	kill_session "$__leader"
) 5<&- 6<&- &
__timer=$!

[ -n "$__result" ] || wait "$__leader"
__code=$?
trap '' TERM USR1
kill -KILL "$__timer"
if [ -n "$__result" ]; then
	kill -KILL "$__leader"
	kill_session "$__leader"
fi

# A child left in the background holds the pipes open. It gets a second; what it writes later is discarded.
(
	sleep 1
	kill -KILL $__logs
) 5<&- 6<&- &
__grace=$!
wait $__logs
kill -KILL "$__grace"
wait $__tails
cat <&5 6<&- &
cat <&6 5<&- &
finish "${__result:-$__code}"
