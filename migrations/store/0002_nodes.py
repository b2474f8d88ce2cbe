from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0001_initial")]

    operations = [
        migrations.AddField("storedspan", "node", models.TextField(null=True)),
        migrations.AddIndex(
            "storedevent", models.Index(fields=["organization", "at"], name="events_by_time")
        ),
    ]
