"""Shell lines with which a trial takes a part of a simulated GPU."""


def occupy(gpus, mib, load):
    """Until its shell ends. It fails as torch does if the first GPU in `gpus` lacks the room."""
    used = "$(nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits)"
    return (
        f"read uuid total _ <{gpus}/gpus/0; echo $uuid $$ {mib}:{load} yes python >{gpus}/new-$$; "
        f"mv {gpus}/new-$$ {gpus}/processes/$$-0; "
        f"if [ {used} -gt $total ]; then echo CUDA out of memory >&2; exit 1; fi"
    )
