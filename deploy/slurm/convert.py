"""Convert a zoo on workers that Slurm starts. They run this Python, so it must be on shared disk.

pip install -c constraints.txt . dask-jobqueue cryptography
sbatch --time=8:00:00 --wrap "python deploy/slurm/convert.py SOURCE STORE --jobs 8"
"""

import argparse
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client, Security

import zooport

QUEUE_SECONDS = 4 * 3600  # how long a job may wait in Slurm's queue


def slurm_cluster(queue: str | None) -> SLURMCluster:
    return SLURMCluster(
        job_name="zooport",
        queue=queue,
        cores=8,
        memory="64GB",  # shared out among the 8 models under way
        processes=1,  # a worker's threads each drive a process of their own
        walltime="08:00:00",
        security=Security.temporary(),  # or any user of the cluster could run code on the workers
    )


def main() -> int:
    parser = argparse.ArgumentParser(description="Convert a zoo on workers that Slurm starts.")
    parser.add_argument("source")
    parser.add_argument("store")
    parser.add_argument("--config", help="zooport's config file")
    parser.add_argument("--queue", help="the Slurm partition")
    parser.add_argument("--jobs", type=int, default=4, help="the most Slurm jobs to ask for")
    args = parser.parse_args()

    with slurm_cluster(args.queue) as cluster, Client(cluster) as client:
        # Jobs are asked for only while there is work, so a quiet night submits none.
        cluster.adapt(minimum_jobs=0, maximum_jobs=args.jobs)
        try:
            result = zooport.convert(
                args.source,
                args.store,
                config=args.config,
                client=client,
                progress=True,
                wait_for_workers=QUEUE_SECONDS,
            )
        except zooport.ZooportError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    print(f"{len(result.models)} models, of which {len(result.failed)} failed")
    return 3 if result.failed else 0


if __name__ == "__main__":
    sys.exit(main())
