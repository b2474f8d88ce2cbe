from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("fleet", "0006_scan_parts")]

    # True for the rows that there are, and false for those to come.
    operations = [
        migrations.AddField("annotation", "never_expires", models.BooleanField(db_default=True)),
        migrations.AlterField("annotation", "never_expires", models.BooleanField(db_default=False)),
    ]
