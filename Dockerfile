# The runtime bases need a glibc at least as new as the build base's.
ARG BUILD_BASE=rust:1.95-slim-bookworm
ARG RUNTIME_BASE=debian:bookworm-slim
ARG PYTHON_BASE=python:3.13-slim-bookworm

FROM ${BUILD_BASE} AS build
ARG PROFILE=dist
ARG FEATURES=default
WORKDIR /src
COPY . .
# The caches keep dependencies built. Cargo goes by file times, so `touch` stops it reusing stale code of ours.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    find . -path ./target -prune -o -name '*.rs' -exec touch {} + \
    && CARGO_INCREMENTAL=0 cargo build --locked --profile "$PROFILE" --no-default-features --features "$FEATURES" \
    && mkdir -p /out/home \
    && cp "target/$([ "$PROFILE" = dev ] && echo debug || echo "$PROFILE")/waypost" /out/

# For Python plugins: --target python. It differs from the last stage only in its base.
FROM ${PYTHON_BASE} AS python
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/waypost /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/home /var/lib/waypost
ENV HOME=/var/lib/waypost WAYPOST_HOME=/var/lib/waypost WAYPOST__SERVER__LISTEN=0.0.0.0:4100
USER 65532:65532
VOLUME /var/lib/waypost
EXPOSE 4100
HEALTHCHECK --interval=10s --timeout=5s CMD ["waypost", "ping"]
ENTRYPOINT ["waypost"]
CMD ["serve"]

FROM ${RUNTIME_BASE} AS runtime
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/waypost /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/home /var/lib/waypost
ENV HOME=/var/lib/waypost WAYPOST_HOME=/var/lib/waypost WAYPOST__SERVER__LISTEN=0.0.0.0:4100
USER 65532:65532
VOLUME /var/lib/waypost
EXPOSE 4100
HEALTHCHECK --interval=10s --timeout=5s CMD ["waypost", "ping"]
ENTRYPOINT ["waypost"]
CMD ["serve"]
