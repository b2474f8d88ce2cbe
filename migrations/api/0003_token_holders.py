from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_membership_invitation_digest"),
        ("api", "0002_unmatched_alerts"),
    ]

    operations = [
        migrations.AddField(
            "token", "personal", models.BooleanField(db_default=False, default=False)
        ),
        migrations.AddField(
            "token",
            "holder",
            models.ForeignKey(
                "accounts.membership", models.SET_NULL, null=True, related_name="tokens"
            ),
        ),
    ]
