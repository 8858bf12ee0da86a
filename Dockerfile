# Any Debian-based image with Node 20.19 or later and npm works.
ARG BASE_IMAGE=node:24-bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts scripts
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE_IMAGE} AS service
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 python3-pip tini tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 skillhost \
 && useradd --uid 10001 --gid 10001 --create-home skillhost \
 # A new volume inherits the owner of the folder that it is mounted on.
 && install -d -o skillhost -g skillhost /data /data/keys /handover/prometheus /handover/grafana /handover/postgres
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY package.json /app/
COPY assets /app/assets
COPY types /app/types
COPY schemas /app/schemas
COPY skills /skills
COPY ops/container/ /usr/local/bin/

ENV SKILLHOST_HOST=0.0.0.0 SKILLHOST_PORT=8080 SKILLHOST_DATA=/data SKILLHOST_SKILLS=/skills
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.SKILLHOST_PORT}/readyz`).then((response) => process.exit(response.ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "skillhost"]
CMD ["serve"]

FROM service AS documents
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      libreoffice-calc libreoffice-impress libreoffice-writer pandoc poppler-utils qpdf tesseract-ocr unzip zip \
      fonts-crosextra-caladea fonts-crosextra-carlito fonts-liberation fonts-noto-cjk \
 && rm -rf /var/lib/apt/lists/* \
 && pip install --no-cache-dir --break-system-packages \
      defusedxml lxml 'markitdown[docx,pptx,xlsx]' matplotlib openpyxl pandas pdf2image pdfplumber pillow pypdf \
      pytesseract python-docx python-pptx reportlab \
 && npm install --global --ignore-scripts --no-audit --no-fund docx pdf-lib pptxgenjs react react-dom react-icons sharp \
 && npm cache clean --force
USER 10001:10001

# The default target.
FROM service
