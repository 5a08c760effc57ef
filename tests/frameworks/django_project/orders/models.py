from django.db import models


class Order(models.Model):
    cart = models.CharField(max_length=40, unique=True)
    status = models.CharField(max_length=10, default="new")
