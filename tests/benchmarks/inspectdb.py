"""Print Django's models for a database. Arguments: host, port, user, password, database, and tables."""

import sys

import django
import pymysql
from django.conf import settings
from django.core.management import call_command

pymysql.install_as_MySQLdb()
login = dict(zip(("HOST", "PORT", "USER", "PASSWORD", "NAME"), sys.argv[1:6], strict=True))
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.mysql", "OPTIONS": {"ssl_disabled": True}, **login}}
)
django.setup()
call_command("inspectdb", *sys.argv[6:])
