import os

from hypothesis import HealthCheck, settings

from zooport.isolation import NO_TELEMETRY

os.environ.update(NO_TELEMETRY, AWS_EC2_METADATA_DISABLED="true")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
