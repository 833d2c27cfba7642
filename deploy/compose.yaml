# A scheduler, two workers and an S3 service on one machine. No port is published.
#   export S3_KEY=... S3_SECRET=... ZOO=/path/to/zoo
#   docker compose -f deploy/compose.yaml build
#   docker compose -f deploy/compose.yaml run --rm convert
name: zooport

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_KEY:?choose a key for the S3 service}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret for the S3 service}

x-zooport: &zooport
  image: zooport
  pull_policy: never
  init: true
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
  volumes:
    - ${ZOO:?name the folder with the models}:/zoo:ro

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -s3, -s3.port=8333, -master.telemetry=false]
    environment: *keys
    volumes:
      - s3:/data

  bucket:
    <<: *zooport
    command:
      - python
      - -c
      - import s3fs; s3fs.S3FileSystem().makedirs("models", exist_ok=True)
    restart: on-failure:10 # until the service is up
    depends_on: [s3]

  scheduler:
    <<: *zooport
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dask, scheduler, --no-dashboard]

  worker:
    <<: *zooport
    command: [dask, worker, --nthreads, "1", --memory-limit, 4GB, --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  convert:
    <<: *zooport
    profiles: [job]
    command: [zooport, convert, /zoo, "s3://models/store"]
    depends_on:
      bucket:
        condition: service_completed_successfully
      worker:
        condition: service_started

volumes:
  s3:
