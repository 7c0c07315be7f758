FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 999 synapsea \
    && install -d -m 0700 -o synapsea /data
COPY --from=build /source/target/release/synapsea /usr/local/bin/
USER synapsea
ENV SYNAPSEA_DATA_DIR=/data \
    SYNAPSEA_HTTP_LISTEN=0.0.0.0:8080 \
    SYNAPSEA_INBOUND_LISTEN=0.0.0.0:2525 \
    SYNAPSEA_SUBMISSION_LISTEN=0.0.0.0:2587
VOLUME /data
EXPOSE 8080 2525 2587
ENTRYPOINT ["synapsea"]
CMD ["serve"]
