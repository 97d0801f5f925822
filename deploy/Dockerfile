# Build from the project's root: docker build --file deploy/Dockerfile --tag agentkernel .
FROM python:3.11-slim AS build
ARG EXTRAS=otel
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/agentkernel
RUN python -m pip --python /opt/agentkernel/bin/python install --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim
COPY --from=build /opt/agentkernel /opt/agentkernel
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin agentkernel
RUN install --directory --owner 10001 --group 10001 --mode 0700 /data
# The user is numeric so that Kubernetes can verify that it is not root.
USER 10001:10001
ENV PATH=/opt/agentkernel/bin:$PATH
# This address is not loopback, so the kernel starts only after you have created a token.
ENV AGENTKERNEL_ADDR=0.0.0.0:9991
ENV AGENTKERNEL_DATA_DIR=/data
VOLUME /data
EXPOSE 9991
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1:9991'); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["agentkernel"]
CMD ["serve"]
