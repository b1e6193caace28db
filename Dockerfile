FROM apache/airflow:3.4.1-python3.11

USER root
# LightGBM needs libgomp. A new volume takes its owner from the folder that it covers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner airflow --group root /state /state/handoff /state/artifacts

USER airflow
COPY --chown=airflow:root . /opt/exploration
RUN pip install --no-cache-dir --constraint /opt/exploration/constraints.txt '/opt/exploration[workers,s3]'
