FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --bin reach

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists \
    && useradd --system --uid 7800 reach && install --directory --owner reach /project /project/.reach
COPY --from=build /source/target/release/reach /usr/local/bin/
USER 7800
WORKDIR /project
EXPOSE 7800
ENTRYPOINT ["reach"]
CMD ["serve"]
