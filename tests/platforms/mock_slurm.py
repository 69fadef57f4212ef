"""sbatch, srun, sacct, scontrol and scancel, by the name that this is called under.

It takes at most 5 jobs. Once, it preempts the task whose trial has written a checkpoint.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

STATE = Path(os.environ.get("MOCK_SLURM", ""))


def set_state(job, state):
    (STATE / "next").with_suffix(f".{job}").write_text(state)
    (STATE / "next").with_suffix(f".{job}").replace(STATE / f"job-{job}")


def run_task(script, array, task):
    job, requeued = f"{array}_{task}", STATE / f"requeued-{array}_{task}"
    environment = {"SLURM_JOB_ID": job, "SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": task}
    program = re.search(r"(?m)^srun .* (\S+ -u -m submitit.*)", script)[1].split()
    while True:
        set_state(job, "RUNNING")
        process = subprocess.Popen(
            program, env=os.environ | environment | {"SUBMITIT_EXECUTOR": "slurm"}
        )
        while task == "0" and not (STATE / "preempted").exists() and process.poll() is None:
            if any(STATE.parent.glob("sweep/trials/*/unfinished-run/checkpoint.safetensors")):
                (STATE / "preempted").touch()
                for number in (signal.SIGTERM, signal.SIGUSR2):
                    process.send_signal(number)
                    time.sleep(0.05)
            time.sleep(0.01)
        code = process.wait()
        if not requeued.exists():
            return set_state(job, "FAILED" if code else "COMPLETED")
        requeued.rename(STATE / "was-requeued")


def main(command, *arguments):
    if command != "task":
        with open(STATE / "calls", "a") as log:
            print(command, time.time(), file=log)
    if command == "sbatch":
        script, array = Path(arguments[0]).read_text(), str(os.getpid())
        count = int(re.search(r"--array=0-(\d+)%", script)[1]) + 1
        if count > 5:
            sys.exit("sbatch: error: QOSMaxSubmitJobPerUserLimit")
        (STATE / "script").write_text(script)
        for task in map(str, range(count)):
            set_state(f"{array}_{task}", "PENDING")
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.Popen([sys.executable, __file__, "task", array, task], **quiet)
        print(f"Submitted batch job {array}")
    elif command == "task":
        run_task((STATE / "script").read_text(), *arguments)
    elif command == "sacct":
        print("JobID|State|NodeList")
        for file in STATE.glob("job-*"):
            print(f"{file.name[4:]}|{file.read_text()}|node")
    elif command == "scontrol":
        (STATE / f"requeued-{arguments[1]}").touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
