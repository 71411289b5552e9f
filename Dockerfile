FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN make build

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home tackroom \
    && install --directory --owner tackroom /data /project
COPY --from=build /source/target/release/tackroom /usr/local/bin/
USER tackroom
ENV TACKROOM_HOME=/data
VOLUME /data
WORKDIR /project
ENTRYPOINT ["tackroom"]
