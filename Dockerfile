FROM rust:1-bookworm AS build
ARG HELM_VERSION=v4.2.0
# The controller runs helm to render instances' charts.
WORKDIR /helm
RUN archive="helm-${HELM_VERSION}-linux-$(dpkg --print-architecture).tar.gz" \
    && curl --fail --silent --show-error --location --remote-name-all \
        "https://get.helm.sh/${archive}" "https://get.helm.sh/${archive}.sha256sum" \
    && sha256sum --check "${archive}.sha256sum" \
    && tar --extract --file "${archive}" --strip-components 1
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin fedsync

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /helm/helm /src/target/release/fedsync /usr/local/bin/
USER 65532:65532
ENV HOME=/tmp
EXPOSE 8080
ENTRYPOINT ["fedsync"]
CMD ["run", "--http-address", "0.0.0.0:8080"]
