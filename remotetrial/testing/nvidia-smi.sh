#!/bin/sh
# Answers as nvidia-smi does, for the simulated machine in the folder above this one.
# Only the shell's builtins run, because a hundred such machines may share one real one.
machine=${0%/*}/..
format=

for argument; do
    case $argument in
    --query-gpu=driver_version) echo simulated && exit ;;
    --query-gpu=*) rows=each_gpu fields=${argument#*=} && echo >>"$machine/probes" ;;
    --query-compute-apps=*) rows=each_process fields=${argument#*=} ;;
    --format=*) format=$argument ;;
    -L | --list-gpus) format=list ;;
    *) echo "The simulated nvidia-smi has no option $argument" && exit 2 ;;
    esac
done

while [ -e "$machine/hang" ]; do sleep 0.1; done
if [ -e "$machine/failure" ]; then
    { read -r status && cat; } <"$machine/failure"
    exit "$status"
fi

# Each of these two sets a row's variables, then calls "$1".
each_process() {
    for file in "$machine"/processes/*; do
        read -r on pid memory mortal process 2>/dev/null <"$file" || continue
        share=0
        case $memory in *:*) share=${memory#*:} memory=${memory%:*} ;; esac
        if [ "$mortal" = yes ] && [ ! -d "/proc/$pid" ] && ! kill -0 "$pid" 2>/dev/null; then
            rm -f "$file"
        else
            "$1"
        fi
    done
}

each_gpu() {
    index=0
    while [ -e "$machine/gpus/$index" ]; do
        read -r uuid total used mode <"$machine/gpus/$index"
        load=0
        each_process add_memory
        "$1"
        index=$((index + 1))
    done
}

add_memory() {
    [ "$on" != "$uuid" ] || used=$((used + memory)) load=$((load + share))
}

csv_row() {
    row=
    for field in $fields; do
        case $rows:$field in
        each_gpu:index) cell=$index ;;
        each_gpu:uuid) cell=$uuid ;;
        each_gpu:name) cell="Simulated GPU" ;;
        each_gpu:memory.total) cell=$total$mib ;;
        each_gpu:memory.used) cell=$used$mib ;;
        each_gpu:memory.free) cell=$((total - used))$mib ;;
        each_gpu:utilization.gpu) cell=$((load > 100 ? 100 : load))$percent ;;
        each_gpu:compute_mode) cell=$mode ;;
        each_gpu:display_active) cell=Disabled ;;
        each_gpu:mig.mode.current) cell="[N/A]" ;;
        each_gpu:gpu_recovery_action) cell=None ;;
        each_process:gpu_uuid) cell=$on ;;
        each_process:pid) cell=$pid ;;
        each_process:used_memory | each_process:used_gpu_memory) cell=$memory$mib ;;
        each_process:process_name | each_process:name) cell=$process ;;
        *) echo "Field \"$field\" is not a valid field to query." && exit 2 ;;
        esac
        row="$row, $cell"
    done
    printf '%s\n' "${row#, }"
}

list_row() { echo "GPU $index: Simulated GPU (UUID: $uuid)"; }
table_row() { printf '%3d  Simulated GPU  %6dMiB / %dMiB  %s\n' "$index" "$used" "$total" "$mode"; }

case $format in
list) each_gpu list_row ;;
"") echo "NVIDIA-SMI (simulated by remotetrial)" && each_gpu table_row ;;
*)
    IFS=", " mib=" MiB" percent=" %"
    case $format in *nounits*) mib='' percent='' ;; esac
    case $format in *noheader*) ;; *) header=$(printf '%s, ' $fields) && echo "${header%, }" ;; esac
    "$rows" csv_row
    ;;
esac
