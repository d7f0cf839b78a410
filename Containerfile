# The server's image. BASE is Debian 12 or later. Sandboxes see the image's /usr, so PACKAGES is what their code can use.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY scripts/packages scripts/
RUN scripts/packages build deb
COPY . .
RUN make deb

FROM $BASE
ARG PACKAGES="python3-matplotlib python3-pandas python3-venv nodejs npm esbuild g++ curl git procps"
RUN --mount=from=build,source=/source/build,target=/mnt \
	apt-get -qq update && \
	DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
		/mnt/sandlot_*.deb ca-certificates python3-pip $PACKAGES && \
	apt-get clean && rm -r /var/lib/apt/lists/* && \
	install -d -o 1000 -g 1000 /var/lib/sandlot

USER 1000:1000
ENV SANDLOT_LISTEN=0.0.0.0:7420 SANDLOT_STATE_DIR=/var/lib/sandlot/state
VOLUME /var/lib/sandlot
EXPOSE 7420
ENTRYPOINT ["sandlot"]
CMD ["server"]
