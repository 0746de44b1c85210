"""Print the models that `inspectdb` writes, then use them."""

import io
from os import environ

import django
import pymysql
from django.conf import settings
from django.core.management import call_command
from django.db import ProgrammingError, connection, transaction

pymysql.install_as_MySQLdb()
login = {key: environ[f"DB_{key}"] for key in ("HOST", "PORT", "USER", "PASSWORD")}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.mysql", "NAME": environ["DB_DATABASE"], **login}}
)
django.setup()

source = io.StringIO()
call_command("inspectdb", stdout=source)
print(source.getvalue())

models = {"__name__": "shop"}
exec(source.getvalue().replace("managed = False", "app_label = 'shop'"), models)
orders = models["Orders"].objects

with transaction.atomic(), transaction.atomic():  # The inner block is a savepoint.
    for row in orders.filter(id__in=[1, 7]).values_list("id", "total", "customer__name"):
        print("row", *row, sep="\t")
try:
    connection.cursor().execute(environ["REFUSED"])
except ProgrammingError as error:
    print("refusal", *error.args, sep="\t")
print("customers", len(models["Customers"].objects.all()), sep="\t")
print("count", orders.count(), sep="\t")
