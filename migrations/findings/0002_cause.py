from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("findings", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="finding",
            name="cause",
            field=models.CharField(blank=True, db_default="", max_length=20),
        ),
    ]
