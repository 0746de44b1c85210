# A MySQL with one sample table, sqlweir in front of it, Prometheus and Grafana.
# Put DB_PASSWORD, ANA_PASSWORD and GRAFANA_PASSWORD into a file .env here, then: docker compose up --build
name: sqlweir

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_USER: sqlweir
      MYSQL_PASSWORD: ${DB_PASSWORD:?the password of sqlweir's account in MySQL}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - mysql-data:/var/lib/mysql
      - mysql-socket:/var/run/mysqld
    networks: [database]
    healthcheck:
      # Over TCP, since the socket already answers while the sample is being loaded.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  sqlweir:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    depends_on:
      mysql:
        condition: service_healthy
    environment:
      DB_PASSWORD: ${DB_PASSWORD:?the password of sqlweir's account in MySQL}
      ANA_PASSWORD: ${ANA_PASSWORD:?the password of the user ana}
    ports:
      - 127.0.0.1:6033:6033
      - 127.0.0.1:6080:6080
    volumes:
      - ./config:/etc/sqlweir:ro
      - state:/var/lib/sqlweir
      - audit:/var/log/sqlweir
      - mysql-socket:/var/run/mysqld
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:6081/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 1m
    stop_grace_period: 15s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?the password of Grafana's user admin}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/sqlweir.json:ro
    restart: unless-stopped

networks:
  database:
    internal: true

volumes:
  mysql-data:
  mysql-socket:
  state:
  audit:
