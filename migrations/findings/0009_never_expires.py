from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("findings", "0008_baseline")]

    # True for the rows that there are, and false for those to come.
    operations = [
        migrations.AddField("finding", "never_expires", models.BooleanField(db_default=True)),
        migrations.AlterField("finding", "never_expires", models.BooleanField(db_default=False)),
    ]
